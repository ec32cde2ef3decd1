//! What Tab completes at the prompt: our functions, their arguments, and the names of models.

use datafusion_gbdt::{argument_names, function_names};

/// Where the word that ends `line` starts, and what it may become. `models` gives their names.
pub fn complete(line: &str, models: impl FnOnce() -> Vec<String>) -> (usize, Vec<String>) {
    // For each bracket that is open: the word before it, and where its present argument starts.
    let (mut open, mut quote) = (Vec::<(&str, usize, bool)>::new(), None);
    for (at, letter) in line.char_indices() {
        match (letter, quote) {
            (_, Some((mark, _))) if letter == mark => quote = None,
            (_, Some(_)) => {}
            ('\'' | '"', None) => quote = Some((letter, at + 1)),
            ('(' | '[' | '{', None) => open.push((last_word(line[..at].trim_end()), at + 1, true)),
            (')' | ']' | '}', None) => drop(open.pop()),
            (',', None) => {
                open.last_mut().into_iter().for_each(|it| (it.1, it.2) = (at + 1, false))
            }
            _ => {}
        }
    }
    let start = quote.map_or(line.len() - last_word(line).len(), |(_, start)| start);
    let call = open.last().map(|&(function, from, is_first)| {
        (function.to_lowercase(), line[from..start].replace(char::is_whitespace, ""), is_first)
    });
    let is_ours = |function: &str| function_names().any(|name| name == function);
    let candidates: Vec<String> = match (call, quote) {
        (Some((function, before, is_first)), Some(_))
            if is_ours(&function)
                && (is_first && before == "'" || before.ends_with("model=>'")) =>
        {
            models().into_iter().map(|name| name.replace('\'', "''")).collect()
        }
        (_, Some(_)) => Vec::new(),
        (Some((function, before, false)), None) if before.is_empty() && is_ours(&function) => {
            argument_names(&function).into_iter().map(|name| format!("{name} => ")).collect()
        }
        _ if start == line.len() && !line.starts_with("\\h ") => Vec::new(),
        _ => function_names().map(String::from).collect(),
    };
    let typed = line[start..].to_lowercase();
    (start, candidates.into_iter().filter(|it| it.to_lowercase().starts_with(&typed)).collect())
}

fn last_word(text: &str) -> &str {
    &text[text.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_').len()..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_arguments_and_models_complete_each_in_its_place() {
        for (line, expected) in [
            ("SELECT * FROM gbdt_tra", &["gbdt_train"][..]),
            ("SELECT GBDT_predict_p", &["gbdt_predict_proba"]),
            ("\\h gbdt_dri", &["gbdt_drift"]),
            (
                "FROM gbdt_train('a, (b', (SELECT 1, 2), exclude => [x, y], max_de",
                &["max_depth => ", "max_delta_step => "],
            ),
            ("FROM gbdt_predict('late', t, cov", &["coverage => "]),
            ("FROM gbdt_predict('late', t, prefix => cov", &[]),
            ("FROM gbdt_predict( 'la", &["late", "late@prod"]),
            ("SELECT gbdt_shap('late@", &["late@prod"]),
            ("FROM gbdt_train('m', t, init_model => 'é", &["été"]),
            ("FROM gbdt_predict('late', 'la", &[]),
            ("SELECT upper('la", &[]),
            ("SELECT ", &[]),
        ] {
            let (start, found) =
                complete(line, || ["late", "late@prod", "été"].map(String::from).into());
            assert_eq!(found, expected, "{line}");
            assert!(found.iter().all(|it| it.starts_with(&line[start..].to_lowercase())));
        }
    }
}
