auth:
  signing_keys:
    - key: "${env:FEEDBACK_SIGNING_KEY}"
types:
  thumbs: {values: [-1, 1]}
