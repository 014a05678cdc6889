FROM python:3.12-slim
COPY pyproject.toml README.md /source/
COPY otel_feedback /source/otel_feedback
RUN pip install --no-cache-dir '/source[clickhouse]' && rm -r /source \
    && useradd --system --uid 10001 feedback && install -d -o feedback -m 700 /data
USER feedback
VOLUME /data
EXPOSE 4317 4318
ENTRYPOINT ["otel-feedback"]
# Listening beyond loopback needs keys, so mount a config that has some.
CMD ["serve", "--data", "/data", "--host", "0.0.0.0", "--config", "/etc/otel-feedback.yaml"]
