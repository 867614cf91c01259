"""Neo4j: the connection, migrations, commits and the private server."""
