// create_revisions.cypher: new states of skills, each linked to the states that it came from.
UNWIND $revisions AS row
CREATE (revision:Skillgraph:Revision)
SET revision = row.properties
WITH revision, row
UNWIND row.parents AS key
MATCH (parent:Skillgraph {key: key})
USING INDEX SEEK parent:Skillgraph(key)
CREATE (revision)-[:DERIVED_FROM]->(parent)
