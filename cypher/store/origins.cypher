// origins.cypher: where some skills were imported from, and their files then.
UNWIND $skills AS id
MATCH (origin:Skillgraph {key: 'origin:' + id})
USING INDEX SEEK origin:Skillgraph(key)
RETURN properties(origin) AS origin
