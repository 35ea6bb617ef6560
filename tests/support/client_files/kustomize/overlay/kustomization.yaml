resources: [../base]
configMapGenerator:
  - {name: settings, behavior: merge, literals: [GREETING=grüezi]}
replicas: [{name: web, count: 2}]
