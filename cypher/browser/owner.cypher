// owner.cypher: the skill that an id names, even a retired one, or that holds the unit it names.
// $id  a skill's or a unit's id
MATCH (revision:Skillgraph:Revision {skill: $id})
RETURN revision.skill AS skill
UNION
MATCH (unit:Skillgraph:Unit {id: $id})
RETURN unit.skill AS skill
