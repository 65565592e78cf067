"""The dialects that ship with loco. Each loads only when it is imported."""
