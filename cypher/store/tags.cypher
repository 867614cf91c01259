// tags.cypher: every tag.
MATCH (tag:Skillgraph:Tag)-[:NAMES]->(version:Skillgraph:Version)
USING SCAN tag:Tag
RETURN tag.name AS name, version.number AS number
ORDER BY name
