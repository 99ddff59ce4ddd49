"""Where a test goes.

apis/        one wire format each, and what holds for all of them
upstream/    routes, held keys, clouds and signing
server/      what a client meets: serving, bad input, uploads and settings
filing/      which conversation a request belongs to
view/        what the model still sees after a rewrite
bills/       when a rewrite is made, and what it costs
fallbacks/   what we try when the provider refuses a request
archive/     its commands, erasing, expiry, search and encryption
scale/       workers, replicas and PostgreSQL
faults/      kills, full disks, races, fuzzing and failing open
released/    what a release has promised, and the archives that it wrote
core/        single pure modules, with no proxy
support/     the scripted agent, the proxy and other shared helpers

Each other folder is named for its feature or command. A folder's own helpers are in its `scenes.py`.

Mark a test `store` if it depends on the archive's SQL, and `make test-postgresql` runs it again. One that takes
`either_store` or `postgres_url` needs no mark, since `make test` runs it on PostgreSQL already.
"""
