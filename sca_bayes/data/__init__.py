"""Items, pairs and their encoding."""
