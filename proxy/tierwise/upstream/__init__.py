"""The provider's side: where a request goes, and how it gets there."""
