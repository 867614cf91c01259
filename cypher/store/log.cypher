// log.cypher: the versions up to $at, newest first; with a $skill, those that wrote it.
MATCH (version:Skillgraph:Version)
USING INDEX version:Skillgraph(number)
WHERE version.number <= $at
  AND ($skill IS NULL OR EXISTS { (version)-[:INCLUDES]->()-[:PRODUCED]->(:Revision {skill: $skill}) })
WITH version ORDER BY version.number DESC LIMIT $limit
RETURN version.number AS number, version.time AS time, version.author AS author, version.message AS message,
       head([(version)-[:PARENT]->(parent:Skillgraph) | parent.number]) AS parent,
       COLLECT { MATCH (tag:Skillgraph:Tag)-[:NAMES]->(version) RETURN tag.name ORDER BY tag.name } AS tags,
       COLLECT {
         MATCH (version)-[:INCLUDES]->(edit:Skillgraph:Edit)
         WHERE $skill IS NULL OR EXISTS { (edit)-[:PRODUCED]->(:Revision {skill: $skill}) }
         RETURN edit {.op, .subject, .unit, .reason, .into} AS shown ORDER BY edit.order
       } AS edits
ORDER BY number DESC
