"""Networks behind small protocols, imported only when used."""
