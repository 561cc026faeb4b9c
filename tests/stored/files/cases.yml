# Invented cases, model-labelled.
- {id: capitals, args: {text: OWL}, fields: {text: OWL}}
- {id: lower-case, args: {text: owl}, fields: {text: OWL}}
