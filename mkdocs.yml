site_name: outlines-structured
theme:
  name: material
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source
            filters: # The rest of the library calls these members, and users do not.
              - "!^_"
              - "!^(source_text|saved_as|expand|with_closed_objects|with_texts|as_list|validators|document_pieces|around)$"
              - "!^(compile_output|text_matcher|fixed_bytes|step_rows|masked_copy|mask_in_place|inside|below|in_text)$"
              - "!^(from_model|table|derived|check_width|text_encoder|split_at_special_names|used_ranges|first_texts)$"
              - "!^(runner|turn|turn_in|sources)$"
markdown_extensions:
  - pymdownx.superfences
  - tables
nav:
  - index.md
  - tutorial.md
  - Recipes: [recipes/long-document.md, recipes/table.md, recipes/sql.md, recipes/mcp-agent.md, recipes/odd-answer.md]
  - Constraints: [json-schema.md, python-types.md, regex.md, grammars.md, composition.md, tools.md, structural-tags.md, quotes.md]
  - Generating: [generation.md, models.md, conversations.md, images.md, repair.md, extraction.md, right-answers.md, processors.md, cli.md, server.md]
  - Hosts: [hosts/transformers.md, hosts/mlx-lm.md, hosts/mlx-vlm.md, hosts/llama-cpp.md, hosts/vllm.md, hosts/sglang.md, from-outlines.md]
  - Backends: [backends.md, engine.md, writing-a-backend.md]
  - Reference: [limits.md, saved-grammars.md, api.md, benchmarks.md, architecture.md]
