-- Spend as version 1 stores it. Every later gateway must read this.
CREATE TABLE spend (
    day TEXT, writer TEXT, client TEXT, calls INTEGER, revision INTEGER, record TEXT, PRIMARY KEY (day, writer, client)
);
CREATE INDEX spend_by_revision ON spend (revision);
PRAGMA user_version = 1;
INSERT INTO spend VALUES ('2026-11-02', '9f2c1b7a0d5e4c3b', 'search', 6, 1, '{
    "day": "2026-11-02", "writer": "9f2c1b7a0d5e4c3b", "client": "search", "calls": 6, "lines": [
    {"provider": "a", "model": "m", "purpose": "first_choice", "calls": 3, "input_tokens": 3000, "output_tokens": 30,
     "cost": 1.5},
    {"provider": "a", "model": "m", "purpose": "lost_race", "calls": 1, "input_tokens": 1000, "cost": 0.25,
     "estimated_calls": 1, "estimated_cost": 0.25},
    {"provider": "b", "model": "n", "purpose": "backup", "calls": 2, "input_tokens": 20, "unpriced_calls": 2}]}');
