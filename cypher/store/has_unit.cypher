// has_unit.cypher: a row if the head has a unit with this id.
MATCH (unit:Skillgraph:Unit {id: $id})
USING INDEX SEEK unit:Skillgraph(id)
RETURN true AS found
