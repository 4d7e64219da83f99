"""GPU vendors, cards and shares of a card."""
