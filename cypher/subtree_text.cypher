// subtree_text.cypher: the text of a skill or unit in source order; joined, each file's rows are its source.
// $id  a skill's or a unit's id
MATCH (root:Skillgraph:Unit {id: $id})
MATCH (unit:Skillgraph:Unit {skill: root.skill})
WHERE root.position <= unit.position <= root.last
RETURN unit.id AS id, unit.file AS file, unit.text AS text
ORDER BY unit.position
