"""The core keys of a suite file, and the forms from which features build their own."""
