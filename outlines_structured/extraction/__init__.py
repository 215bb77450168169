"""From texts to records: examples, quoted fields, validators, long documents and tables."""
