"""The parts of a migration that SQL can't do, since they have to read what an older format stored."""
