// migrations.cypher: the migrations that this database has had.
MATCH (migration:Skillgraph:Migration)
USING SCAN migration:Migration
RETURN migration.name AS name, migration.checksum AS checksum
