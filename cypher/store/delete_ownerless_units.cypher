// delete_ownerless_units.cypher: remove the units that name no skill.
MATCH (unit:Skillgraph:Unit) WHERE valueType(unit.skill) <> 'STRING NOT NULL'
DETACH DELETE unit
