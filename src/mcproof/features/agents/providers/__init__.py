"""The APIs of hosted and local models."""
