CREATE TABLE users (id INTEGER PRIMARY KEY, login TEXT NOT NULL UNIQUE, name TEXT NOT NULL);

-- last_message only grows: deleting that message leaves it as it is.
CREATE TABLE rooms (id INTEGER PRIMARY KEY, last_message INTEGER NOT NULL DEFAULT 0);

CREATE TABLE members (
    user INTEGER NOT NULL,
    room INTEGER NOT NULL,
    last_read INTEGER NOT NULL,
    PRIMARY KEY (user, room)
) WITHOUT ROWID;
CREATE INDEX members_by_room ON members (room);

-- AUTOINCREMENT, since a reused id would count as read.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    room INTEGER NOT NULL,
    user INTEGER NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX messages_by_room ON messages (room);

-- For the search index to catch up with.
CREATE TABLE deletions (id INTEGER PRIMARY KEY, message INTEGER NOT NULL);

-- Each message's array of likes. Positions count from 1.
CREATE TABLE likes (
    message INTEGER NOT NULL,
    position INTEGER NOT NULL,
    user TEXT NOT NULL,
    PRIMARY KEY (message, position)
) WITHOUT ROWID;

-- Each user's reply to GET /seeded. Only the generator writes it.
CREATE TABLE seeded (user INTEGER PRIMARY KEY, reply TEXT NOT NULL);

CREATE TABLE polls (id INTEGER PRIMARY KEY, room INTEGER NOT NULL, question TEXT NOT NULL);
CREATE TABLE poll_options (
    poll INTEGER NOT NULL,
    choice INTEGER NOT NULL,
    label TEXT NOT NULL,
    votes INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (poll, choice)
) WITHOUT ROWID;
CREATE TABLE voters (poll INTEGER NOT NULL, user INTEGER NOT NULL, PRIMARY KEY (poll, user)) WITHOUT ROWID;

CREATE TABLE files (key TEXT PRIMARY KEY, owner INTEGER NOT NULL) WITHOUT ROWID;

-- The room list's rows. last_post is in milliseconds since 1970.
CREATE TABLE listings (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    status INTEGER NOT NULL,
    last_post INTEGER NOT NULL,
    preview TEXT NOT NULL
);
