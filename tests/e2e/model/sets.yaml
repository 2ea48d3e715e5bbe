# Each is merged into an ApplicationSet's spec. Annotations show what the parameters were.
list:
  generators: [{list: {elements: [{name: a, values: {size: s}}, {name: b, values: {size: l}}]}}]
  template: {metadata: {name: "list-{{name}}", annotations: {size: "{{ values.size }}", unknown: "{{nope}}", "key-{{name}}": x}}}
list-yaml:
  goTemplate: true
  generators: [{list: {elements: [], elementsYaml: "[{name: a, deep: {n: 3}}]"}}]
  template: {metadata: {name: "list-yaml-{{.name}}", annotations: {deep: "{{.deep}}", missing: "{{.nope}}"}}}
selector:
  generators:
    - list: {elements: [{name: a, env: prod}, {name: b, env: dev}, {name: c}]}
      selector: {matchExpressions: [{key: env, operator: NotIn, values: [dev]}]}
  syncPolicy: {preserveResourcesOnDeletion: true}
  template: {metadata: {name: "selector-{{name}}"}}
own-template:
  generators:
    - list:
        elements: [{name: a}]
        template: {metadata: {}, spec: {project: "", destination: {namespace: own}, source: {repoURL: "", path: lists}}}
    - list: {elements: [{name: b}]}
  template: {metadata: {name: "own-template-{{name}}"}}
all-clusters:
  generators: [{clusters: {}}]
  template: {metadata: {name: "all-{{nameNormalized}}", annotations: {cluster: "{{name}} {{server}} {{metadata.labels.env}}"}}}
labelled-clusters:
  goTemplate: true
  generators: [{clusters: {selector: {matchExpressions: [{key: env, operator: Exists}]}, values: {tag: "{{.name}}!"}}}]
  template:
    metadata:
      name: "labelled-{{.nameNormalized}}"
      annotations: {cluster: '{{.values.tag}} [{{index .metadata.labels "region"}}] {{.metadata.labels.env}}'}
flat-clusters-v3:
  goTemplate: true
  generators: [{clusters: {flatList: true, selector: {matchLabels: {env: prod}}}}]
  template: {metadata: {annotations: {all: "{{range .clusters}}{{.name}};{{end}}"}}}
directories:
  generators: [{git: {repoURL: REPO_URL, revision: main, directories: [{path: services/old, exclude: true}, {path: "services/*"}]}}]
  template:
    metadata: {name: "dir-{{path.basenameNormalized}}", annotations: {parts: "{{path[0]}} {{path.basename}}"}}
    spec: {source: {path: "{{path}}"}}
directories-go:
  goTemplate: true
  generators: [{git: {repoURL: REPO_URL, revision: HEAD, pathParamPrefix: at, directories: [{path: "clusters/*/*"}]}}]
  template: {metadata: {name: "dir-go-{{.at.path.basename}}", annotations: {parts: '{{index .at.path.segments 1}} {{.at.path.path}}'}}}
files:
  generators: [{git: {repoURL: REPO_URL, revision: main, files: [{path: "clusters/*/config.json"}], values: {own: "{{name}}"}}}]
  template:
    metadata:
      name: "files-{{name}}"
      annotations: {all: "{{account}} {{ratio}} {{on}} {{tier.size}} {{tier.zones.0}} {{path}} {{path.filenameNormalized}} {{values.own}}"}
files-go:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators: [{git: {repoURL: REPO_URL, revision: main, files: [{path: "clusters/**/config.json"}]}}]
  template:
    metadata:
      name: "files-go-{{.name}}"
      annotations: {all: '{{.account}} {{.account | int64}} {{.account | quote}} {{.ratio}} {{if .on}}on{{end}} {{toJson .tier}} {{.path.filename}}'}
file-of-lists:
  generators: [{git: {repoURL: REPO_URL, revision: main, files: [{path: teams/all.yaml}]}}]
  template: {metadata: {name: "team-{{team}}"}}
files-excluded-v3:
  generators: [{git: {repoURL: REPO_URL, revision: main, files: [{path: "clusters/*.json"}, {path: "clusters/eu/*", exclude: true}]}}]
  template: {metadata: {name: "not-eu-{{name}}"}}
matrix:
  generators:
    - matrix:
        generators:
          - clusters: {selector: {matchLabels: {env: dev}}}
          - git: {repoURL: REPO_URL, revision: main, files: [{path: "teams/*.yaml"}]}
  template: {metadata: {name: "matrix-{{name}}-{{team}}"}}
matrix-dependent:
  goTemplate: true
  generators:
    - matrix:
        generators:
          - git: {repoURL: REPO_URL, revision: main, files: [{path: "clusters/*/config.json"}]}
          - list: {elements: [], elementsYaml: '[{{range .tier.zones}}{zone: {{.}}, name: lost},{{end}}]'}
  template: {metadata: {name: "zone-{{.name}}-{{.zone}}"}}
merge:
  generators:
    - merge:
        mergeKeys: [name]
        generators:
          - clusters: {values: {size: small}}
          - list: {elements: [{name: west, values: {size: large}}, {name: unmatched}]}
  template: {metadata: {name: "merge-{{nameNormalized}}", annotations: {size: "{{values.size}}"}}}
nested:
  goTemplate: true
  generators:
    - matrix:
        generators:
          - list: {elements: [{stage: x}]}
          - merge:
              mergeKeys: [id]
              generators:
                - list: {elements: [{id: a, with: {p: 1, q: 1}}, {id: b, with: {p: 1}}]}
                - list: {elements: [{id: a, with: {q: 2}}]}
  template: {metadata: {name: "nested-{{.stage}}-{{.id}}", annotations: {with: "{{toJson .with}}"}}}
patched:
  goTemplate: true
  generators: [{list: {elements: [{name: a, files: [prod.yaml]}, {name: b, files: []}]}}]
  template: {metadata: {name: "patched-{{.name}}"}}
  templatePatch: |
    metadata: {labels: {patched: "yes"}}
    spec:
      project: ignored
      {{- if .files }}
      source:
        path: charts/shop
        helm:
          valueFiles: {{ .files | toYaml | nindent 8 }}
      {{- end }}
sprig:
  goTemplate: true
  generators: [{list: {elements: [{s: " Hello_big World.v2 ", l: [b, a, b, ""], d: {k: v, in: {x: z}}, e: ""}]}}]
  template:
    metadata:
      annotations:
        case: '{{lower .s}}|{{upper .s}}|{{title "a b-c"}}|{{kebabcase "fooBar"}}|{{snakecase "FooBar"}}|{{normalize .s}}'
        slug: '{{slugify .s}}|{{slugify 12 .s}}|{{slugify 12 false .s}}'
        trim: '{{trim .s}}|{{trimAll " H" .s}}|{{trimPrefix " He" .s}}|{{trimSuffix "2 " .s}}|{{nospace .s}}|{{trunc 4 .s}}|{{trunc -4 .s}}|{{substr 1 3 .s}}'
        text: '{{replace "l" "L" .s}}|{{repeat 2 "ab"}}|{{contains "big" .s}}|{{hasPrefix "x" .s}}|{{quote .e}}|{{squote "a"}}|{{cat "a" 1}}|{{indent 2 "a"}}'
        split: '{{splitList "_" .s | last}}|{{(split "." "a.b")._1}}|{{(splitn "." 2 "a.b.c")._1}}|{{join "," .l}}'
        regex: '{{regexMatch "b.g" .s}}|{{regexFind "[0-9]+" .s}}|{{regexReplaceAll "(l+)o" .s "${1}0"}}|{{regexSplit "[_ ]" .s -1}}|{{regexFindAll "l" .s 2}}'
        path: '{{base "a/b.c"}}|{{dir "a/b/c"}}|{{ext "a/b.c"}}|{{clean "a/../b/"}}'
        lists: '{{first .l}}|{{rest .l}}|{{uniq .l}}|{{compact .l}}|{{has "a" .l}}|{{without .l "b"}}|{{sortAlpha .l}}|{{append .l 1}}|{{slice .l 1 2}}|{{until 2}}|{{len .l}}'
        maps: '{{get .d "k"}}|{{hasKey .d "q"}}|{{dig "in" "x" "no" .d}}|{{dig "in" "q" "no" .d}}|{{keys .d | sortAlpha}}|{{pick .d "k"}}|{{omit .d "k"}}|{{merge (dict "k" "own") .d}}|{{mergeOverwrite (dict "k" "own") .d}}'
        logic: '{{default "d" .e}}|{{.nope | default "d"}}|{{empty .e}}|{{coalesce .e "c"}}|{{ternary "y" "n" (eq .e "")}}|{{kindOf .l}}|{{semverCompare ">=1.2" "v1.10.0"}}'
        math: '{{add 1 "2"}}|{{sub 5 7}}|{{mul 2 3}}|{{div 7 2}}|{{mod 7 2}}|{{max 1 4}}|{{atoi "08"}}|{{printf "%03d-%s" 7 "x"}}'
        code: '{{b64enc .s}}|{{b64dec "YQ=="}}|{{sha256sum "a" | trunc 8}}|{{toJson .d}}|{{toYaml .d}}|{{(fromJson "{\"a\": 1}").a}}|{{(fromYaml "a: b").a}}'
