// version_changes.cypher: what a version changed, edit by edit.
// $number  the version's number
MATCH (version:Skillgraph:Version {number: toInteger($number)})-[:INCLUDES]->(edit:Skillgraph:Edit)
RETURN edit.op AS op, edit.subject AS subject, edit.unit AS unit, edit.reason AS reason,
       [(edit)-[:PRODUCED]->(revision:Skillgraph:Revision) | revision.skill] AS skills, version.author AS author
ORDER BY edit.order
