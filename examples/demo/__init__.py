"""A month of made-up feedback on a made-up shop's assistant: `python -m examples.demo`."""
