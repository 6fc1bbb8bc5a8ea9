-- The version 1 tables with the column topic_id, and sample rows. Every later
-- release must go on from these offsets: never edit this file.
CREATE TABLE harken_offsets (
    group_id text NOT NULL,
    topic text NOT NULL,
    partition integer NOT NULL,
    next_offset bigint NOT NULL,
    owner text NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    topic_id text DEFAULT ''::text NOT NULL,
    PRIMARY KEY (group_id, topic, partition)
)
WITH (fillfactor='50');

CREATE TABLE harken_offsets_version (
    version integer NOT NULL PRIMARY KEY
);

INSERT INTO harken_offsets VALUES
    ('billing', 'orders', 0, 5000000000, 'X7TQ2MZK4VJ5RBN3WCHD6YFGLA', '2026-12-25 19:00:00+00', 'q1Xb0cT4R9mZ-3kPwLh_Ag'),
    ('billing', 'orders', 1, -1, 'X7TQ2MZK4VJ5RBN3WCHD6YFGLA', '2026-12-25 19:00:00+00', 'q1Xb0cT4R9mZ-3kPwLh_Ag'),
    ('audit', 'orders', 0, 17, 'P3DKS6UEW2AO7ZJ4NQ5XMBTRVC', '2026-12-25 09:00:00+00', '');

INSERT INTO harken_offsets_version VALUES (1);
