// set_tag.cypher: point a tag at a version. A tag is moved in place, so that readers never miss it.
MATCH (version:Skillgraph:Version {number: $number})
USING INDEX SEEK version:Skillgraph(number)
MERGE (tag:Skillgraph:Tag {key: 'tag:' + $name})
SET tag.name = $name, tag.target = $number
WITH tag, version
CALL (tag) {
  MATCH (tag)-[old:NAMES]->()
  DELETE old
}
CREATE (tag)-[:NAMES]->(version)
