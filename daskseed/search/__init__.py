"""How a row finds its centres: exactly, or by probing the nearest groups of them."""
