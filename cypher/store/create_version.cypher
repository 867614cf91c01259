// create_version.cypher: append a version and its edits. Returns how many gap reports they were linked to.
CREATE (version:Skillgraph:Version {
  key: 'version:' + $token, token: $token, number: $number, time: datetime(), author: $author, message: $message
})
WITH version
CALL (version) {
  MATCH (parent:Skillgraph:Version {number: $number - 1})
  USING INDEX SEEK parent:Skillgraph(number)
  CREATE (version)-[:PARENT]->(parent)
}
UNWIND $edits AS row
CREATE (version)-[:INCLUDES]->(edit:Skillgraph:Edit)
SET edit = row.properties
WITH edit, row
CALL (edit, row) {
  UNWIND row.produced AS key
  MATCH (product:Skillgraph {key: key})
  USING INDEX SEEK product:Skillgraph(key)
  CREATE (edit)-[:PRODUCED]->(product)
}
UNWIND row.motivated_by AS key
MATCH (gap:Skillgraph:GapReport {key: key})
USING INDEX SEEK gap:Skillgraph(key)
CREATE (edit)-[:MOTIVATED_BY]->(gap)
RETURN count(*) AS motives
