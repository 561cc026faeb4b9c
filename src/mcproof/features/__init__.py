"""A folder for each feature, with its suite keys, its logic and its text. The core imports none of them."""
