"""The Waymo Open Dataset: v1 TFRecord files and v2 Parquet folders."""
