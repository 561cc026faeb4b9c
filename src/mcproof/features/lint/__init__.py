"""`lint`: what can be judged of tools without calling them."""
