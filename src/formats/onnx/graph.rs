//! Building an ONNX graph an operator at a time. A value is known by its name.

use super::proto::{Attribute, Graph, Node, Port, Tensor};

pub(super) const ML_DOMAIN: &str = "ai.onnx.ml";

pub(super) struct GraphBuilder {
    pub graph: Graph,
    /// What the names of inner values begin with, and no column's does.
    prefix: String,
}

impl GraphBuilder {
    pub fn new<'a>(columns: impl Iterator<Item = &'a str>) -> Self {
        let underscores =
            columns.map(|name| name.bytes().take_while(|&it| it == b'_').count()).max();
        let graph = Graph { name: "gbdt".into(), ..Graph::default() };
        Self { graph, prefix: "_".repeat(underscores.unwrap_or(0) + 1) }
    }

    fn next_name(&self) -> String {
        format!("{}{}", self.prefix, self.graph.nodes.len() + self.graph.constants.len())
    }

    pub fn constant(&mut self, mut tensor: Tensor) -> String {
        tensor.name = self.next_name();
        self.graph.constants.push_mut(tensor).name.clone()
    }

    pub fn number(&mut self, value: f64) -> String {
        self.constant(Tensor::numbers(vec![value]))
    }

    pub fn integers(&mut self, values: &[i64]) -> String {
        self.constant(Tensor::integers(values.to_vec()))
    }

    /// The first result of `operator`.
    pub fn apply_with(
        &mut self,
        operator: &str,
        inputs: &[&String],
        attributes: Vec<Attribute>,
    ) -> String {
        let (name, is_ml) =
            (self.next_name(), matches!(operator, "LabelEncoder" | "TreeEnsembleRegressor"));
        let unused = (operator == "TopK").then(|| format!("{name}_positions"));
        self.graph.nodes.push(Node {
            inputs: inputs.iter().copied().cloned().collect(),
            outputs: [name.clone()].into_iter().chain(unused).collect(),
            operator: operator.into(),
            attributes,
            domain: if is_ml { ML_DOMAIN } else { "" }.into(),
        });
        name
    }

    pub fn apply(&mut self, operator: &str, inputs: &[&String]) -> String {
        self.apply_with(operator, inputs, Vec::new())
    }

    /// `operator` on `value` and a `number`.
    pub fn with_number(&mut self, operator: &str, value: &String, number: f64) -> String {
        let number = self.number(number);
        self.apply(operator, &[value, &number])
    }

    pub fn cast(&mut self, value: &String, element: i32) -> String {
        self.apply_with("Cast", &[value], vec![Attribute::integer("to", element.into())])
    }

    pub fn reshape(&mut self, value: &String, shape: &[i64]) -> String {
        let shape = self.integers(shape);
        self.apply("Reshape", &[value, &shape])
    }

    /// One column of a `matrix`, as a vector.
    pub fn column(&mut self, matrix: &String, position: usize) -> String {
        let position = self.integers(&[position as i64]);
        let column =
            self.apply_with("Gather", &[matrix, &position], vec![Attribute::integer("axis", 1)]);
        self.reshape(&column, &[-1])
    }

    /// Makes `value` the output that `port` describes.
    pub fn output(&mut self, value: &String, port: Port) {
        self.apply("Identity", &[value]);
        self.graph.nodes.last_mut().expect("one was just added").outputs = vec![port.name.clone()];
        self.graph.outputs.push(port);
    }
}
