"""The product and its peers on one generated workload. Run: python -m benchmarks --help"""
