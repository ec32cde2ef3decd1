//! The messages of an ONNX file, with only the fields that we write.

use prost::Message;

#[derive(Message)]
pub(super) struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub operator_sets: Vec<OperatorSet>,
}

#[derive(Message)]
pub(super) struct OperatorSet {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Message)]
pub(super) struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub constants: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub inputs: Vec<Port>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<Port>,
}

#[derive(Message)]
pub(super) struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(string, tag = "4")]
    pub operator: String,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
}

#[derive(Message)]
pub(super) struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int64, optional, tag = "3")]
    whole: Option<i64>,
    #[prost(message, optional, tag = "5")]
    tensor: Option<Tensor>,
    #[prost(int64, repeated, tag = "8")]
    integers: Vec<i64>,
    #[prost(string, repeated, tag = "9")]
    texts: Vec<String>,
    #[prost(int32, tag = "20")]
    kind: i32,
}

impl Attribute {
    fn new(name: &str, kind: i32) -> Self {
        Self { name: name.into(), kind, ..Self::default() }
    }

    pub fn integer(name: &str, value: i64) -> Self {
        Self { whole: Some(value), ..Self::new(name, 2) }
    }

    pub fn numbers(name: &str, values: Vec<f64>) -> Self {
        Self { tensor: Some(Tensor::numbers(values)), ..Self::new(name, 4) }
    }

    pub fn integers(name: &str, integers: Vec<i64>) -> Self {
        Self { integers, ..Self::new(name, 7) }
    }

    pub fn texts(name: &str, texts: Vec<String>) -> Self {
        Self { texts, ..Self::new(name, 8) }
    }
}

/// The types of elements.
pub(super) const INT64: i32 = 7;
pub(super) const STRING: i32 = 8;
pub(super) const BOOL: i32 = 9;
pub(super) const DOUBLE: i32 = 11;

#[derive(Message)]
pub(super) struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    pub shape: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub element: i32,
    #[prost(bool, repeated, tag = "5")]
    flags: Vec<bool>,
    #[prost(string, repeated, tag = "6")]
    texts: Vec<String>,
    #[prost(int64, repeated, tag = "7")]
    integers: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(double, repeated, tag = "10")]
    numbers: Vec<f64>,
}

impl Tensor {
    fn vector(element: i32, len: usize) -> Self {
        Self { shape: vec![len as i64], element, ..Self::default() }
    }

    pub fn flags(flags: Vec<bool>) -> Self {
        let vector = Self::vector(BOOL, flags.len());
        Self { flags, ..vector }
    }

    pub fn texts(texts: Vec<String>) -> Self {
        let vector = Self::vector(STRING, texts.len());
        Self { texts, ..vector }
    }

    pub fn integers(integers: Vec<i64>) -> Self {
        let vector = Self::vector(INT64, integers.len());
        Self { integers, ..vector }
    }

    pub fn numbers(numbers: Vec<f64>) -> Self {
        let vector = Self::vector(DOUBLE, numbers.len());
        Self { numbers, ..vector }
    }
}

/// An input or an output.
#[derive(Message)]
pub(super) struct Port {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    value_type: Option<ValueType>,
}

impl Port {
    /// A value for each row, or a list of this `width`.
    pub fn new(name: &str, element: i32, width: Option<usize>) -> Self {
        let rows = Dimension { size: None, name: Some("rows".into()) };
        let width = width.map(|width| Dimension { size: Some(width as i64), name: None });
        let shape = Some(Shape { dimensions: [rows].into_iter().chain(width).collect() });
        let value_type = Some(ValueType { tensor: Some(TensorType { element, shape }) });
        Self { name: name.into(), value_type }
    }
}

#[derive(Message)]
struct ValueType {
    #[prost(message, optional, tag = "1")]
    tensor: Option<TensorType>,
}

#[derive(Message)]
struct TensorType {
    #[prost(int32, tag = "1")]
    element: i32,
    #[prost(message, optional, tag = "2")]
    shape: Option<Shape>,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    dimensions: Vec<Dimension>,
}

#[derive(Message)]
struct Dimension {
    #[prost(int64, optional, tag = "1")]
    size: Option<i64>,
    #[prost(string, optional, tag = "2")]
    name: Option<String>,
}
