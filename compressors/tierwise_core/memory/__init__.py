"""Memory across conversations: one ledger of dated, quoted facts, and its views."""
