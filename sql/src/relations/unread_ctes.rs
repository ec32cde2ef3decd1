//! Finding a training, import, export or drop in a CTE that nothing reads.
//!
//! DataFusion leaves such a CTE out of the plan, so no rule of ours can see it, and only a program
//! that has the statement's text can refuse it.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::sql::parser::{CopyToSource, DFParser, Statement};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Query, TableFactor, Visit, Visitor,
};
use datafusion::sql::sqlparser::dialect::dialect_from_str;

use crate::functions::FUNCTIONS;

/// Refuses a script in which a CTE that nothing reads has a side effect. A script that does not
/// parse is left to fail when it is run. Outside the compatibility promise.
pub fn refuse_unread_side_effects(script: &str, options: &ConfigOptions) -> Result<()> {
    let parsed = dialect_from_str(options.sql_parser.dialect)
        .and_then(|dialect| DFParser::parse_sql_with_dialect(script, dialect.as_ref()).ok());
    let found = parsed.iter().flatten().try_for_each(|statement| match statement {
        Statement::Statement(statement) => statement.visit(&mut UnreadCtes),
        Statement::CopyTo(copy) if let CopyToSource::Query(query) = &copy.source => {
            query.visit(&mut UnreadCtes)
        }
        _ => ControlFlow::Continue(()),
    });
    found.break_value().map_or(Ok(()), Err)
}

/// Stops at the first CTE that has a side effect and is not read.
struct UnreadCtes;

impl Visitor for UnreadCtes {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<DataFusionError> {
        let Some(with) = &query.with else { return ControlFlow::Continue(()) };
        let mut read = Mentions::of(&Query { with: None, ..query.clone() }).tables;
        // A CTE can read only those before it.
        for cte in with.cte_tables.iter().rev() {
            let (name, mentions) = (&cte.alias.name, Mentions::of(&cte.query));
            if read.contains(&name.value.to_lowercase()) {
                read.extend(mentions.tables);
            } else if let Some(function) = mentions.side_effect {
                return ControlFlow::Break(plan_datafusion_err!(
                    "{function} would not run, since nothing reads the CTE {name}; \
                     select from it, or make the call a statement of its own"
                ));
            }
        }
        ControlFlow::Continue(())
    }
}

/// What a query names in its `FROM` clauses.
#[derive(Default)]
struct Mentions {
    /// In lower case, each table, and each argument of a table function that could name one.
    tables: HashSet<String>,
    /// The first function that has a side effect.
    side_effect: Option<&'static str>,
}

impl Mentions {
    fn of(query: &Query) -> Self {
        let mut mentions = Self::default();
        let ControlFlow::Continue(()) = query.visit(&mut mentions);
        mentions
    }

    fn add(&mut self, written: &impl ToString) {
        let name = written.to_string().to_lowercase();
        self.tables.insert(name.trim_matches(['(', ')', '\'', '"', '`']).to_owned());
    }
}

impl Visitor for Mentions {
    type Break = std::convert::Infallible;

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Self::Break> {
        if let TableFactor::Table { name, args, .. } = factor {
            self.add(name);
            for argument in args.iter().flat_map(|list| &list.args) {
                let (FunctionArg::Named { arg, .. }
                | FunctionArg::ExprNamed { arg, .. }
                | FunctionArg::Unnamed(arg)) = argument;
                if !matches!(arg, FunctionArgExpr::Expr(Expr::Subquery(_))) {
                    self.add(arg);
                }
            }
            let called = FUNCTIONS.iter().find(|function| {
                args.is_some() && name.to_string().eq_ignore_ascii_case(function.name)
            });
            let side_effect = called.filter(|function| function.has_side_effect);
            self.side_effect = self.side_effect.or(side_effect.map(|function| function.name));
        }
        ControlFlow::Continue(())
    }
}
