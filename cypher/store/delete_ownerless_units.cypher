// delete_ownerless_units.cypher: remove the units that name no skill.
MATCH (unit:Skillgraph:Unit) WHERE NOT unit.skill IS :: STRING NOT NULL
DETACH DELETE unit
