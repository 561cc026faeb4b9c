"""Tests in which a language model uses a server's tools."""
