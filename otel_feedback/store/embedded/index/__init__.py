"""The DuckDB index, which is derived from the SQLite file. Only `recent` loads without DuckDB and NumPy."""
