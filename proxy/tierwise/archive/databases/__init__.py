"""SQLite, PostgreSQL and memory behind one interface, which `database.py` defines."""
