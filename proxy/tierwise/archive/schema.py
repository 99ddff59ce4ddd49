"""The archive's tables, as ordered migrations. A released migration is never edited; a change is a new one."""

import re

MIGRATIONS = [
    """
    CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);

    -- Messages, preambles, views and their buckets, each once, zstd-compressed. A hash is salted with its scope, so
    -- that no two users share a row.
    CREATE TABLE blobs (hash BLOB PRIMARY KEY, data BLOB NOT NULL);

    -- The tree of histories. An id is the hash of a message and all before it; a first message's parent is its scope.
    CREATE TABLE nodes (
        id BLOB PRIMARY KEY,
        parent BLOB NOT NULL,
        position INTEGER NOT NULL,
        message BLOB NOT NULL,
        conversation TEXT NOT NULL,  -- the one that brought it
        at REAL NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX nodes_by_conversation ON nodes (conversation);  -- to read one back

    -- A branch of the tree.
    CREATE TABLE conversations (
        id TEXT PRIMARY KEY,
        scope BLOB NOT NULL,
        tenant TEXT NOT NULL,
        end_user TEXT NOT NULL,
        project TEXT NOT NULL,
        api TEXT NOT NULL,
        model TEXT NOT NULL,
        title TEXT NOT NULL,
        forked_from TEXT,
        tip BLOB NOT NULL,  -- the end of its longest request
        head BLOB NOT NULL,  -- the tip, or the latest answer to it
        length INTEGER NOT NULL,  -- messages up to the head
        requests INTEGER NOT NULL,
        created REAL NOT NULL,
        updated REAL NOT NULL,
        dreamed INTEGER NOT NULL,  -- messages that memory has been through
        command TEXT  -- from the admin route, as JSON, for its next request to carry out
    );
    CREATE INDEX conversations_by_scope ON conversations (scope);  -- to find what else may reach a node or a blob

    CREATE TABLE requests (
        conversation TEXT NOT NULL,
        number INTEGER NOT NULL,
        node BLOB NOT NULL,
        position INTEGER NOT NULL,
        at REAL NOT NULL,
        preamble BLOB NOT NULL,
        view BLOB,  -- NULL if the history was sent whole
        state BLOB NOT NULL,  -- the planner's, as JSON, less the view
        action TEXT NOT NULL,
        reason TEXT,
        -- From here on, filled in when the answer is complete.
        original INTEGER,
        sent INTEGER,
        cached INTEGER,
        written INTEGER,
        output INTEGER,
        cost REAL,
        direct_cost REAL,
        side_cost REAL NOT NULL DEFAULT 0,  -- of the side calls that it set off
        PRIMARY KEY (conversation, number)
    );
    CREATE INDEX requests_by_node ON requests (node);  -- every request looks for its longest known prefix

    CREATE TABLE attachments (
        node BLOB NOT NULL,
        kind TEXT NOT NULL,
        key BLOB NOT NULL,
        data BLOB NOT NULL,  -- zstd-compressed
        conversation TEXT NOT NULL,
        PRIMARY KEY (node, kind, key)
    );
    CREATE INDEX attachments_by_conversation ON attachments (conversation);  -- to erase them

    -- Memory: one row for each version of a fact.
    CREATE TABLE facts (
        version INTEGER PRIMARY KEY,
        number INTEGER NOT NULL,
        edit INTEGER NOT NULL,
        tenant TEXT NOT NULL,
        audience TEXT NOT NULL,
        end_user TEXT NOT NULL,
        project TEXT NOT NULL,
        subject TEXT NOT NULL,
        attribute TEXT NOT NULL,
        value TEXT NOT NULL,
        quote TEXT NOT NULL,
        origin TEXT NOT NULL,
        conversation TEXT NOT NULL,
        position INTEGER NOT NULL,
        node BLOB NOT NULL,
        document TEXT NOT NULL,
        state TEXT NOT NULL,
        why TEXT NOT NULL,
        true_from REAL NOT NULL,
        expires REAL,
        true_until REAL,
        recorded REAL NOT NULL,
        retired REAL
    );
    CREATE INDEX facts_by_owner ON facts (tenant, audience, end_user, project);  -- every read names its owners

    -- Keyed hashes, by which a forgotten fact is recognised if it comes again.
    CREATE TABLE forgotten (
        tenant TEXT NOT NULL,
        audience TEXT NOT NULL,
        end_user TEXT NOT NULL,
        project TEXT NOT NULL,
        prints BLOB NOT NULL
    );
    CREATE INDEX forgotten_by_owner ON forgotten (tenant, audience, end_user, project);

    CREATE TABLE claims (name TEXT PRIMARY KEY, until REAL NOT NULL);
    CREATE TABLE spending (
        tenant TEXT NOT NULL,
        day INTEGER NOT NULL,
        purpose TEXT NOT NULL,
        tokens INTEGER NOT NULL,
        PRIMARY KEY (tenant, day, purpose)
    );

    CREATE TABLE tombstones (conversation TEXT PRIMARY KEY, at REAL NOT NULL);
    """,
    """
    -- What SQL can't do of this migration is in the folder `upgrade`. Rows of format 1 have NULL in new columns.

    -- Table nodes. Erasing asks whether anything else goes on from a node, or has its message.
    CREATE INDEX nodes_by_parent ON nodes (parent);
    CREATE INDEX nodes_by_message ON nodes (message);

    -- Table conversations: the kinds of rules for data that its requests have had, as bits, which dreams must keep.
    ALTER TABLE conversations ADD COLUMN restriction INTEGER NOT NULL DEFAULT 0;
    -- Its side of a holdout. The conversations of a session are drawn as one, and so are counted as one.
    ALTER TABLE conversations ADD COLUMN session TEXT;  -- a keyed hash; NULL only if unnamed and not drawn
    ALTER TABLE conversations ADD COLUMN holdout_share REAL;  -- when it was drawn; NULL if there was no holdout
    ALTER TABLE conversations ADD COLUMN is_held_out INTEGER NOT NULL DEFAULT 0;

    DROP INDEX conversations_by_scope;  -- one person may have several scopes, since each hashes a name as it arrived
    CREATE INDEX conversations_by_name ON conversations (tenant, end_user, project);  -- to find a person's
    CREATE INDEX conversations_by_session ON conversations (session, created);  -- a new one joins its session's side
    CREATE INDEX conversations_by_parent ON conversations (forked_from) WHERE forked_from IS NOT NULL;  -- to list forks
    CREATE INDEX conversations_by_head ON conversations (head);  -- erasing asks whether another ends at a node

    -- Table requests: how a later request finds it. The folder `filing` explains these words.
    ALTER TABLE requests ADD COLUMN answer BLOB;  -- a hash of the answer, which the client sends back
    ALTER TABLE requests ADD COLUMN place BLOB;  -- NULL under its scope's root, unless messages have been dropped
    ALTER TABLE requests ADD COLUMN trail BLOB;  -- the node that it would have without a place; NULL if that is its own
    ALTER TABLE requests ADD COLUMN persona BLOB;  -- hashes of its system text and its session
    ALTER TABLE requests ADD COLUMN ending BLOB;  -- a hash of its last messages
    ALTER TABLE requests ADD COLUMN later_session TEXT;  -- if it gave another id than its conversation began with
    -- What reports add up, and group by.
    ALTER TABLE requests ADD COLUMN label TEXT;  -- from x-tierwise-label
    ALTER TABLE requests ADD COLUMN planned_cost REAL;  -- of the view that a held-out or shadow request went without
    ALTER TABLE requests ADD COLUMN model TEXT;  -- a conversation may change its own
    ALTER TABLE requests ADD COLUMN payment TEXT;  -- metered, subscription or unpriced
    ALTER TABLE requests ADD COLUMN user_turns INTEGER;  -- these three are of the messages that it added
    ALTER TABLE requests ADD COLUMN repeated_reads INTEGER;
    ALTER TABLE requests ADD COLUMN failed_calls INTEGER;
    -- What happened to it, as JSON.
    ALTER TABLE requests ADD COLUMN course TEXT;  -- its rounds, failures and cache miss; NULL if it had none
    ALTER TABLE requests ADD COLUMN side_calls TEXT;  -- a line for each, whose costs make up side_cost

    -- Filing takes the latest few of the requests that are alike in some way.
    CREATE INDEX requests_by_trail ON requests ((COALESCE(trail, node)), at, number);
    CREATE INDEX requests_by_persona ON requests ((COALESCE(trail, node)), persona, at, number);
    CREATE INDEX requests_by_answer ON requests (answer, at, number);
    CREATE INDEX requests_by_ending ON requests (ending, at, number);
    CREATE INDEX requests_by_later_session ON requests (later_session) WHERE later_session IS NOT NULL;
    -- Reports take those of a period.
    CREATE INDEX requests_by_time ON requests (at);
    -- Erasing asks whether another still needs a blob.
    CREATE INDEX requests_by_preamble ON requests (preamble);
    CREATE INDEX requests_by_view ON requests (view) WHERE view IS NOT NULL;

    -- Table facts: whose words it holds, which erasing must know after the conversation has gone. NULL if not noted.
    ALTER TABLE facts ADD COLUMN speaker TEXT;
    ALTER TABLE facts ADD COLUMN speaker_project TEXT;
    UPDATE facts SET (speaker, speaker_project) =
        (SELECT c.end_user, c.project FROM conversations c WHERE c.id = facts.conversation);
    -- The number of another fact that it corrects or ends, which may have to wait for sign-off.
    ALTER TABLE facts ADD COLUMN corrects INTEGER;
    ALTER TABLE facts ADD COLUMN ends INTEGER;

    -- The buckets of each view that are blobs of their own.
    CREATE TABLE view_buckets (view BLOB NOT NULL, bucket BLOB NOT NULL, PRIMARY KEY (view, bucket)) WITHOUT ROWID;
    CREATE INDEX view_buckets_by_bucket ON view_buckets (bucket);  -- erasing asks whether another view has one

    -- The search's index: a Bloom filter for each run of messages, and the filters that each conversation has.
    CREATE TABLE sieves (key BLOB PRIMARY KEY, bits BLOB NOT NULL);
    CREATE TABLE sieved (
        conversation TEXT NOT NULL,
        sieve BLOB NOT NULL,
        head BLOB NOT NULL,  -- the conversation's head at the time, and how many nodes it had brought
        nodes INTEGER NOT NULL,
        PRIMARY KEY (conversation, sieve)
    ) WITHOUT ROWID;

    -- What a provider's refusals have taught, so that other conversations and other replicas need not learn it again.
    CREATE TABLE lessons (
        way BLOB NOT NULL,  -- a keyed hash of the tenant, the upstream, the API and the model
        remedy TEXT NOT NULL,
        amount INTEGER,
        expires REAL NOT NULL,
        PRIMARY KEY (way, remedy)
    );

    -- The responses that a provider has stored, from which a request may go on by their id.
    CREATE TABLE responses (
        key BLOB PRIMARY KEY,  -- a keyed hash of the tenant and the id
        conversation TEXT,  -- NULL once that is erased, when only a detour is left
        node BLOB,  -- the end of its answer, or NULL if the tree lacks some of what came before
        start INTEGER NOT NULL,  -- messages before its answer
        position INTEGER NOT NULL,  -- and with it
        preamble BLOB,
        previous TEXT,  -- the id that its request went on from
        is_held INTEGER NOT NULL,  -- the provider has the client's own history under the id
        is_pending INTEGER NOT NULL,  -- it runs in the background, and its answer has yet to pass through us
        detour BLOB,  -- how to go on from an id that the provider can't go on from
        at REAL NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX responses_by_conversation ON responses (conversation, at);  -- to erase them
    CREATE INDEX responses_by_node ON responses (node);  -- another conversation may have had the same answer

    -- The items of their answers, to which a request may refer by their id.
    CREATE TABLE items (
        key BLOB PRIMARY KEY,  -- like a response's
        response BLOB NOT NULL,
        conversation TEXT NOT NULL,
        node BLOB NOT NULL,
        place INTEGER NOT NULL,  -- within that message
        id TEXT NOT NULL,
        is_reasoning INTEGER NOT NULL,
        tokens INTEGER NOT NULL  -- of reasoning, by the provider's count
    ) WITHOUT ROWID;
    CREATE INDEX items_by_node ON items (node);  -- equal messages share a blob, which has the ids of only one
    CREATE INDEX items_by_conversation ON items (conversation);  -- to erase them
    """,
]

TABLES: list[str] = re.findall(r"CREATE TABLE (\w+)", "".join(MIGRATIONS))
