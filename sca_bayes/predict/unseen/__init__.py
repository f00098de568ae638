"""Pairs with an item that is in no training pair."""
