// skill_effects.cypher: what a domain's planner learns from. A task that was forgotten has no text.
MATCH (task:Skillgraph:Task)-[m:MEASURED {domain: $domain}]->(skill:Skillgraph:Policy)
WHERE task.text IS NOT NULL
RETURN task.text AS text, skill.id AS skill, m {.delta, .n, .squares, .baseline} AS effect
ORDER BY task.key, skill
