{{/*
Checks `defaults` and `classes` against catalogue.json, which `make generate` writes from the annotation catalogue.
A bad default would make the webhook refuse every load balancer that gets it. These checks look only at a value's
form, and must never refuse one that works.
*/}}

{{/* The sets of default annotations as JSON, by their path in the values. */}}
{{- define "hypervisor.defaultSets" -}}
{{- $sets := dict "defaults" (.Values.defaults | default dict) }}
{{- range $name, $keys := .Values.classes }}
  {{- $_ := set $sets (print "classes." $name) ($keys | default dict) }}
{{- end }}
{{- toJson $sets }}
{{- end }}

{{/* A key's entry in the catalogue as JSON, or {} for an unknown key. Takes the catalogue's keys and a bare key. */}}
{{- define "hypervisor.keySpec" -}}
{{- $bare := regexReplaceAll "^port-[1-9][0-9]*-" (last .) "" }}
{{- $spec := get (first .) $bare | default dict }}
{{- or (eq $bare (last .)) $spec.perPort | empty | ternary dict $spec | toJson }}
{{- end }}

{{/* Not empty if the text fits. Takes a key's entry in the catalogue and the text. */}}
{{- define "hypervisor.fits" -}}
{{- $spec := first . }}
{{- $text := last . }}
{{- $fits := regexMatch $spec.pattern $text }}
{{- if and $fits $spec.max (regexMatch "^[0-9]" $text) }}
  {{- $total := 0.0 }}
  {{- range regexFindAll "[0-9]+[smh]?" (lower $text | nospace) -1 }}
    {{- $factor := get (dict "m" 60 "h" 3600) (regexFind "[mh]" .) | default 1 }}
    {{- $total = regexFind "[0-9]+" . | float64 | mulf $factor | addf $total }}
  {{- end }}
  {{- $fits = and (ge $total $spec.min) (le $total $spec.max) }}
{{- end }}
{{- if and $fits $spec.json }}
  {{- /* Helm gives a parser's error as a list with one string. */}}
  {{- range fromJsonArray $text }}{{ $fits = and $fits (kindIs "map" .) }}{{ end }}
{{- end }}
{{- if $fits }}true{{ end }}
{{- end }}

{{- define "hypervisor.checkDefaults" -}}
{{- $catalogue := (.Files.Get "catalogue.json" | fromJson).keys }}
{{- $classes := keys (.Values.classes | default dict) | sortAlpha }}
{{- range $path, $keys := include "hypervisor.defaultSets" . | fromJson }}
  {{- $texts := dict }}
  {{- range $key, $value := $keys }}
    {{- $spec := include "hypervisor.keySpec" (list $catalogue $key) | fromJson }}
    {{- if and $spec (not (kindIs "invalid" $value)) }}
      {{- if $spec.serviceOnly }}
        {{- fail (printf "%s.%s cannot be a default, because only a Service itself can set it; remove it, and annotate each Service that needs it" $path $key) }}
      {{- end }}
      {{- $text := kindIs "string" $value | ternary $value (toRawJson $value) | trim }}
      {{- $_ := set $texts $key (lower $text) }}
      {{- if not (include "hypervisor.fits" (list $spec $text)) }}
        {{- /* A private key may be pasted under any name, and none is this short. */}}
        {{- $shown := le (len $text) 60 | ternary (quote $text) "its value" }}
        {{- fail (printf "%s.%s cannot be %s; it takes %s" $path $key $shown $spec.takes) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $yes := list "true" "yes" "on" "1" }}
  {{- $isInternal := or (has $texts.internal $yes) (has (get $texts "vpc-only") $yes) }}
  {{- $isPrivate := or $isInternal (and $texts.public (not (has $texts.public $yes))) }}
  {{- if or (and $isInternal (has $texts.public $yes)) (and $isPrivate (get $texts "public-ip")) }}
    {{- fail (printf "%s makes a load balancer both private and public; keep one of internal, vpc-only, public and public-ip" $path) }}
  {{- end }}
  {{- /* The cloud config that the chart's is laid over may have classes of its own. */}}
  {{- $isOwnConfig := or $classes (not (include "hypervisor.baseConfigMap" $)) }}
  {{- if and (eq $path "defaults") $texts.class $isOwnConfig (not (has $texts.class (join " " $classes | lower | splitList " "))) }}
    {{- fail (printf "defaults.class is %q, which is not among classes [%s]" $keys.class (join ", " $classes)) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A line for each key that the catalogue lacks. Such a key is allowed, since a newer panel may read it. */}}
{{- define "hypervisor.unknownDefaults" -}}
{{- $catalogue := (.Files.Get "catalogue.json" | fromJson).keys }}
{{- range $path, $keys := include "hypervisor.defaultSets" . | fromJson }}
{{- range $key := keys $keys | sortAlpha }}
{{- if not (include "hypervisor.keySpec" (list $catalogue $key) | fromJson) }}
{{- $longer := list }}
{{- range keys $catalogue }}
  {{- if hasPrefix (print (regexReplaceAll "^port-[0-9]+-" $key "") "-") . }}{{ $longer = append $longer . }}{{ end }}
{{- end }}
WARNING: {{ $path }}.{{ $key }} is not a known key, and goes to the panel as typed.
{{- if eq (len $longer) 1 }} Did you mean {{ first $longer }}?{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
