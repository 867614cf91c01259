// create_units.cypher: new units. Returns their element ids, in order.
UNWIND $units AS row
CREATE (unit:Skillgraph:Unit:$(row[0]))
SET unit = row[1]
WITH unit, row
CALL db.create.setNodeVectorProperty(unit, 'embedding', row[2])
RETURN collect(elementId(unit)) AS elements
