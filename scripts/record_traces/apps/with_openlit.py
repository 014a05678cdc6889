import os
from pathlib import Path

import claude
import openlit

Path("prices.json").write_text("{}")  # or it downloads a list
openlit.init(otlp_endpoint=os.environ["MODEL_URL"], pricing_json="prices.json", disable_metrics=True)
claude.answer()
