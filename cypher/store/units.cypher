// units.cypher: the units of some skills as they are stored, without their vectors.
UNWIND $skills AS id
MATCH (unit:Skillgraph:Unit {skill: id})
USING INDEX SEEK unit:Skillgraph(skill)
RETURN elementId(unit) AS element, id AS skill, unit.id AS id, unit.text AS text, unit.digest AS digest,
       unit.subtree_digest AS subtree_digest
