// record_migration.cypher: note that a migration is done.
MERGE (migration:Skillgraph:Migration {key: 'migration:' + $name})
ON CREATE SET migration.name = $name, migration.checksum = $checksum, migration.time = datetime()
