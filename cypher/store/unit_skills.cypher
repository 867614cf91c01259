// unit_skills.cypher: the skills that units claim to belong to; '' for units that name none.
MATCH (unit:Skillgraph:Unit)
RETURN DISTINCT CASE WHEN valueType(unit.skill) = 'STRING NOT NULL' THEN unit.skill ELSE '' END AS skill
